"""`hoglbp predict`: one line of results for each image."""

import json
import sys
from argparse import Namespace

from torch import Tensor

from hoglbp_torch.cli.console import progress_display, say
from hoglbp_torch.cli.inputs import Gallery, list_inputs
from hoglbp_torch.cli.jobs import open_job
from hoglbp_torch.data.images import read_image, read_prepared
from hoglbp_torch.errors import InputError
from hoglbp_torch.progress import counted
from hoglbp_torch.report.tables import printable
from hoglbp_torch.streams import batched, read_ahead


def run(options: Namespace) -> int:
    job = open_job(options.model, options)
    files = list_inputs(options.inputs)
    gallery = Gallery(options.draw, files) if options.draw else None

    def read(file: str) -> Tensor | None:
        try:
            return read_prepared(file, job.prepare)
        except InputError as error:
            say(f"error: {error}")
            return None

    done = 0
    with progress_display(bar=not sys.stdout.isatty()) as progress:
        images = counted(read_ahead(read, files, job.batch), len(files), "Predicting", progress)
        readable = ((index, image) for index, image in enumerate(images) if image is not None)
        for some in batched(readable, job.batch):
            results = job.model([image for _, image in some], threshold=options.threshold)
            for (index, _), result in zip(some, results, strict=True):
                if options.json:
                    print(json.dumps({"image": files[index], **job.as_json(result)}))
                else:
                    print(printable(f"{files[index]}: {job.as_text(result)}"))
                if gallery:
                    gallery.save(index, job.draw(read_image(files[index]), result))
            done += len(some)
    if done < len(files) > 1:
        say(f"{len(files) - done:,} of {len(files):,} images could not be used.")
    return int(done < len(files))
