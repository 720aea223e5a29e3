"""The current folder, which may have been deleted."""

import os

# Stands for it then, so that what needs no folder still works.
DELETED = os.path.abspath(os.path.join(os.sep, "(deleted folder)"))
ADVICE = "The current folder has been deleted. Change to another, or give absolute paths."


def real_folder(folder: str | os.PathLike[str]) -> str:
    try:
        return os.path.realpath(folder)
    except FileNotFoundError:
        return DELETED
