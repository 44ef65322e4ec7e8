"""MkDocs hooks. The pages link as files in the repository do, so the site takes in whatever they point to."""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
LINK = re.compile(r"(?<=\]\()(?!https?:|#)([^)#\s]+)")


def on_files(files: Files, config: Any) -> Files:
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    pages = files.documentation_pages()
    for target in {_target(page, link) for page in pages for link in LINK.findall(page.content_string)}:
        if _place(target).startswith("repository/") and (ROOT / target).is_file():
            files.append(File.generated(config, _place(target), abs_src_path=str(ROOT / target)))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    here = posixpath.dirname(page.file.src_uri) or "."
    return LINK.sub(lambda link: posixpath.relpath(_place(_target(page.file, link[0])), here), markdown)


def _target(page: File, link: str) -> str:
    """Where a link leads, from the root of the repository."""
    return (Path(page.abs_src_path).parent / link).resolve().relative_to(ROOT.resolve()).as_posix()


def _place(target: str) -> str:
    """Where a file of the repository stands in the site."""
    if target == "README.md":
        return "index.md"
    return target.removeprefix("docs/") if target.startswith("docs/") else f"repository/{target}"
