"""What a stage depended on, as results.json holds it."""

from pydantic import Field

from .model import Model, omitted


class Inputs(Model):
    """What a stage depended on. Its record is stale once one of these has changed."""

    place: str = Field(description="A digest of the machine's name and the job's folder.")
    stages: dict[str, str] = omitted({})
    files: dict[str, str] = omitted({})
    listings: dict[str, str] = omitted({})
    #: Those of the files that a stage of the same run made. Clearing them away changes nothing.
    intermediate: list[str] = omitted([])

    def on_top_of(self, earlier: "Inputs | None") -> "Inputs":
        """With those of `earlier`, which prevail: a file may have been edited in between.

        Times that were taken in another place mean nothing here.
        """
        if earlier is None:
            return self
        if earlier.place != self.place:
            return self.model_copy(update={"stages": earlier.stages | self.stages})
        merged = {part: getattr(self, part) | getattr(earlier, part) for part in ("stages", "files", "listings")}
        return self.model_copy(update=merged)
