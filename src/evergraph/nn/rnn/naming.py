"""What each release called the scopes and variables of recurrent networks."""

from evergraph.base import releases

_CAPITALIZED = {
    "rnn": "RNN",
    "bidirectional_rnn": "BiRNN",
    "stack_bidirectional_rnn": "StackRNN",
    "fw": "FW",
    "bw": "BW",
    "gates": "Gates",
    "candidate": "Candidate",
    "kernel": "Linear/Matrix",
    "bias": "Linear/Bias",
    "w_f_diag": "W_F_diag",
    "w_i_diag": "W_I_diag",
    "w_o_diag": "W_O_diag",
    "attention": "Attention",
    "attn_w": "AttnW",
    "attn_v": "AttnV",
    "attn_output_projection": "AttnOutputProjection",
}
_PLURAL = {"kernel": "weights", "bias": "biases"}


def named(name: str, capitalized: str | None = None) -> str:
    """The program's release's word for 1.15's `name`. `capitalized` is 0.12's, if irregular."""
    if releases.CAPITALIZED_CELL_NAMES.meant:
        return capitalized or _translated(name, _CAPITALIZED)
    return _translated(name, _PLURAL) if releases.CELL_WEIGHTS_AND_BIASES.meant else name


def _translated(name: str, words: dict[str, str]) -> str:
    return "/".join(words.get(part, part) for part in name.split("/"))
