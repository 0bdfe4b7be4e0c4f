"""Which saved chat a name means.

Names are per folder. Where the caller gives no folder, it comes from a setting or a department,
and those can change. So a chat also remembers from where it was asked for.
"""

from __future__ import annotations

from opencli_nb.chat.options import Options
from opencli_nb.config.folders import usual_folder
from opencli_nb.saved.chats import ChatHeader, list_chats, named_id
from opencli_nb.saved.departments import Department
from opencli_nb.text import encodable


def asked_from(options: Options) -> str | None:
    """The department, else the folder that would count without the setting. None if it is given."""
    if options.folder or not options.name:
        return None
    if isinstance(options.department, Department):
        return _of_department(options.department.name)
    if options.department:
        return _of_department(options.department)
    return encodable(str(usual_folder()))


def id_for_name(name: str, options: Options) -> str:
    """The id of the chat that this name has meant here so far, or else of a new one."""
    in_chosen_folder = named_id(name, options.chosen_folder())
    origin = asked_from(options)
    if origin is None:
        return in_chosen_folder
    namesakes = _namesakes(name)
    for header in namesakes:
        if origin in header.asked_from:
            return header.id
    if any(header.id == in_chosen_folder for header in namesakes):
        return in_chosen_folder
    for header in namesakes:
        if options.department:
            is_meant = _of_department(header.department or "") == origin
        else:
            is_meant = header.id == named_id(name, usual_folder())  # from before the setting
        if is_meant:
            return header.id
    return in_chosen_folder


def namesake_note(name: str, options: Options) -> str:
    """For a new chat, if an older one that never said where it was named may be the one meant."""
    if options.folder or options.fresh:
        return ""
    for header in _namesakes(name):
        if not header.asked_from:
            return (
                f"This chat is new. There is another called {name!r}, which "
                f"oc.Chat({name!r}, folder={header.folder!r}) opens."
            )
    return ""


def _of_department(name: str) -> str:
    return f"department {name.casefold()}"


def _namesakes(name: str) -> list[ChatHeader]:
    """The latest first."""
    found = [header for header in list_chats() if header.name == name]
    return sorted(found, key=lambda header: header.last_active, reverse=True)
