"""Fetches a file that a program asks for by address."""

import os
import shutil
import urllib.request
import uuid

_SILENCE_SECONDS = 60


def download(url: str, path: str) -> None:
    """The file appears whole or not at all."""
    partial = f"{path}.{uuid.uuid4().hex}.partial"
    try:
        with (
            open(partial, "wb") as file,
            urllib.request.urlopen(url, timeout=_SILENCE_SECONDS) as response,
        ):
            shutil.copyfileobj(response, file)
            announced = response.headers.get("Content-Length")
            if announced is not None and file.tell() < int(announced):
                raise OSError(f"only {file.tell()} of {announced} bytes arrived")
        os.replace(partial, path)
    except OSError as error:
        raise OSError(
            f"Could not download {url}: {error}. Fetch it another way and save it as {path}."
        ) from error
    finally:
        if os.path.exists(partial):
            os.remove(partial)
