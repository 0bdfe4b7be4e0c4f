"""What the scripted model was sent."""


def asked(model):
    return [request for request in model.requests if request.kind == "main"]


def offered(request):
    """Claude Code adds a placeholder of its own, which does nothing."""
    return [t["name"] for t in request.body["tools"] if t["name"] != "DeferredToolPlaceholder"]
