"""Attachments, words and pictures as the content blocks that the model is sent."""

import html

from opencli_nb.conversation.model import Attachment, Image, Json

_UNCHANGED = "Not repeated: it is as last attached under this name."
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def content_blocks(attachments: list[Attachment]) -> list[Json]:
    blocks: list[Json] = []
    for item in attachments:
        body = _UNCHANGED if item.unchanged else item.text
        if item.image and not body:
            body = "The picture follows."
        tag = f'<attachment name="{html.escape(item.name)}" kind="{html.escape(item.kind)}">'
        blocks.append(text_block(f"{tag}\n{body}\n</attachment>"))
        if item.image:
            blocks += picture_blocks([item.image])
    return blocks


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def picture_blocks(images: list[Image]) -> list[Json]:
    """Those in a format that the API takes."""
    sources = ({"media_type": image.media_type, "data": image.data} for image in images)
    return [
        {"type": "image", "source": {"type": "base64", **source}}
        for source in sources
        if source["media_type"] in _PICTURES
    ]
