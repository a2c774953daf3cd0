"""What a stage depended on, as results.json holds it."""

from pydantic import Field

from .model import Model, omitted

#: Between the signatures of attempts that continued each other, where all of them must hold.
AND = " & "


class Inputs(Model):
    """What a stage depended on. Its record is stale once one of these has changed."""

    place: str = Field(description="A digest of the machine's name and the job's folder.")
    stages: dict[str, str] = omitted({})
    files: dict[str, str] = omitted({})
    listings: dict[str, str] = omitted({})
    #: Files that are signed together, such as a package's modules or a data set.
    groups: dict[str, str] = omitted({})
    #: By folder, digests of the names of the files and modules that it looked for in vain.
    absent: dict[str, str] = omitted({})
    #: Inherited variables that it named or read: `unset`, `set` for a secret, or else a digest of the value.
    variables: dict[str, str] = omitted({})
    #: Those of the files and groups that a stage of the same run made. Clearing them away changes nothing.
    intermediate: list[str] = omitted([])
    #: Those of the files that changed after it had read them, by its own doing or another's.
    rewritten: list[str] = omitted([])

    def on_top_of(self, earlier: "Inputs | None") -> "Inputs":
        """With those of `earlier`, which prevail: a file may have been edited in between.

        Times that were taken in another place mean nothing here.
        """
        if earlier is None:
            return self
        merged: dict[str, object] = {
            "stages": earlier.stages | self.stages,
            "variables": earlier.variables | self.variables,
        }
        if earlier.place == self.place:
            rewritten = {name: signature for name, signature in self.files.items() if name in self.rewritten}
            merged |= {
                "files": self.files | earlier.files | rewritten,
                "listings": self.listings | earlier.listings,
                "groups": _both(self.groups, earlier.groups),
                "absent": _both(self.absent, earlier.absent),
                "intermediate": sorted({*self.intermediate, *earlier.intermediate}),
            }
        return self.model_copy(update=merged)


def _both(one: dict[str, str], other: dict[str, str]) -> dict[str, str]:
    shared = {name: {*one[name].split(AND), *other[name].split(AND)} for name in one.keys() & other.keys()}
    return one | other | {name: AND.join(sorted(signatures)) for name, signatures in shared.items()}
