"""Option parsing that every command shares."""

from collections import Counter
from typing import Any, override

from typer.core import TyperCommand, TyperOption


class StrictCommand(TyperCommand):
    """A command that rejects a repeated single-valued option. Typer would keep only the last value."""

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if count > 1 and isinstance(option, TyperOption) and not option.multiple:
                flags = "/".join([*option.opts, *option.secondary_opts])
                ctx.fail(f"Option '{flags}' takes one value, and was given {count} times.")
        return super().parse_args(ctx, args)
