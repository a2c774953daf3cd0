"""A run's document in each format, as the commands write it."""

from jobrunner.report import terminal
from jobrunner.report.documents import comparison, run, stage
from jobrunner.report.documents.place import Place
from jobrunner.report.render import html, markdown, text


def document(results, folder=None):
    return run.document(results, Place(folder and folder / "results.json"))


def page(results, folder=None):
    return html.render(document(results, folder))


def comment(results):
    return markdown.render(document(results))


def ending(results):
    return text.short(document(results))


def shown(results, name=None):
    if name is None:
        return text.summary(document(results))
    return text.whole(stage.document(results, name, Place()), terminal.Screen())


def compared(series):
    return comparison.document(series, {})
