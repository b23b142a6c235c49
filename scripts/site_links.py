"""A hook for MkDocs. Pages link to files of the repository, such as `../examples/nim.py`; the site gets a copy of each.

Source is shown as a page of its own. A notebook is offered as it is.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

LINK = re.compile(r"(?<=\]\()\.\./[\w./-]+(?=\))")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    docs = Path(config.docs_dir).resolve()

    def relink(link: str, page: File) -> str:
        folder = (docs / page.src_uri).parent
        target = (folder / link).resolve()
        # A link to nothing stays as it is, for MkDocs to report.
        if target.is_relative_to(docs) or not target.is_file():
            return link
        name, content = target.relative_to(docs.parent).as_posix(), target.read_text()
        uri = f"repository/{name}"
        if target.suffix != ".ipynb":
            language = target.suffix.removeprefix(".") or target.name.lower()
            uri, content = f"{uri}.md", f"# `{name}`\n\n````{language}\n{content}````\n"
        if not files.get_file_from_path(uri):
            files.append(File.generated(config, uri, content=content, inclusion=InclusionLevel.NOT_IN_NAV))
        return os.path.relpath(docs / uri, folder)

    for page in list(files.documentation_pages()):
        page.content_string = LINK.sub(lambda link, page=page: relink(link[0], page), page.content_string)
    return files
