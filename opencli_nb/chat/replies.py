"""Replies to commands, as futures that any thread can wait for."""

import asyncio
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

T = TypeVar("T")


def given(result: T) -> Future[T]:
    reply: Future[T] = Future()
    reply.set_result(result)
    return reply


def once_done(work: Future[T] | asyncio.Task[T]) -> Future[T]:
    """Nobody can cancel it, as a command that is half done would leave the chat so."""
    reply: Future[T] = Future()
    reply.set_running_or_notify_cancel()
    work.add_done_callback(partial(_pass_on, reply))
    return reply


def _pass_on(reply: Future[T], work: Future[T] | asyncio.Task[T]) -> None:
    if error := work.exception():
        reply.set_exception(error)
    else:
        reply.set_result(work.result())
