"""Groups: images that belong together, such as one person's, and stay on one side of a split."""

import os
import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from pathlib import PurePath

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import check_pattern
from hoglbp_torch.data.dataset import Sample
from hoglbp_torch.data.inputs import Picture, is_path
from hoglbp_torch.data.names import Label, plain_labels

Groups = str | Iterable[Label]  # a pattern for the images' paths, or else each image's group


def _match_of(pattern: str, path: str) -> str | None:
    """What the pattern's parentheses capture in the path or, without any, all that it matches."""
    match = re.search(pattern, path)
    if match is None:
        return None
    return " ".join(filter(None, match.groups())) or match[0] or None


def sample_groups(samples: Sequence[Sample], pattern: str | None) -> list[int] | None:
    """The number of each sample's group, if there is a pattern."""
    return _numbered([_match_of(pattern, each.file) for each in samples]) if pattern else None


def group_numbers(groups: Groups | None, *lists: Sequence[Picture]) -> list[int] | None:
    """The number of the group of each picture in the lists, from what a caller gave to `fit`."""
    if groups is None:
        return None
    if isinstance(groups, str):
        return _numbered(checked_matches(groups, list(map(_path_of, chain(*lists)))))
    names, count = plain_labels(groups), sum(map(len, lists))
    if len(names) != count:
        raise InputError(f"there are {count:,} images but {len(names):,} groups")
    return _numbered(names)


def checked_matches(pattern: str, paths: Sequence[str]) -> list[str | None]:
    """Each path's match, or None. A pattern that matches no path must be a mistake."""
    check_pattern(pattern)
    matches = [_match_of(pattern, path) for path in paths]
    if paths and not any(matches):
        raise InputError(
            f"--groups '{pattern}' matches no image's path, such as {paths[0]}: "
            "give a regular expression for the part that names the group"
        )
    return matches


def _numbered(names: Sequence[Hashable | None]) -> list[int]:
    """Number the groups from 0. An image without a name is a group by itself."""
    numbers: dict[Hashable, int] = {}
    keys = [(index,) if name is None else name for index, name in enumerate(names)]
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _path_of(picture: Picture) -> str:
    if isinstance(picture, Sample):
        return picture.file
    if is_path(picture):
        return PurePath(os.fspath(picture)).as_posix()
    raise InputError("an image in memory has no path to match: give fit a list of groups")
