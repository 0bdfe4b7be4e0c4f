from opencli_nb.workspace.redaction import Redactor, Report, has_mask

__all__ = ["Redactor", "Report", "has_mask"]
