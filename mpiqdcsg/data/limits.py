"""The largest input that is accepted. Anything beyond is refused before memory is spent on it."""

from mpiqdcsg.errors import InputError

COEFFICIENTS = 20_000_000
COEFFICIENTS_A_RANK = 100_000_000
COLUMNS = 20_000
CATEGORIES = 1_000
MAGNITUDE = 1e100


def check_model(source: str, dim: int, agents_a_rank: int) -> None:
    if dim > COEFFICIENTS:
        raise InputError(
            f"{source}: the model would have {dim:,} coefficients, and the limit is "
            f"{COEFFICIENTS:,}. Number the features without gaps, or use fewer."
        )
    if dim * agents_a_rank > COEFFICIENTS_A_RANK:
        raise InputError(
            f"{source}: a rank would hold {agents_a_rank:,} agents of {dim:,} coefficients each, "
            f"and the limit is {COEFFICIENTS_A_RANK:,} in all. Use more ranks or fewer agents."
        )


def check_columns(source: str, count: int) -> None:
    if count > COLUMNS:
        raise InputError(
            f"{source} has {count:,} columns, and the limit for a table is {COLUMNS:,}. "
            "Save wider data as .npz or in LIBSVM format."
        )


def check_categories(source: str, column: str, count: int) -> None:
    if count > CATEGORIES:
        raise InputError(
            f"{source}: column {column!r} has more than {CATEGORIES:,} different values, the limit "
            f"for categories and classes. If it is an id, leave it out with --ignore {column!r}."
        )
