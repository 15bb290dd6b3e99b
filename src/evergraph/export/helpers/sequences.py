"""Audio, decoding, and the lists that stand for TensorArrays."""

from collections.abc import Sequence

import torch
from torch import Tensor

from evergraph.export.helpers.arrays import shifted


def frame_spectra(audio: Tensor, window: int, stride: int) -> Tensor:
    """From [samples, channels], the magnitudes of Hann windows as [channels, frames, bins]."""
    steps = torch.arange(window, device=audio.device)
    starts = torch.arange(max((len(audio) - window) // stride + 1, 0), device=audio.device) * stride
    frames = audio.T[:, starts[:, None] + steps] * torch.sin(steps * (torch.pi / window)) ** 2
    return abs(torch.fft.rfft(frames, 1 << (window - 1).bit_length()))


def mel_cepstra(
    power: Tensor, rate: Tensor, low: float, high: float, channels: int, count: int
) -> Tensor:
    """The first `count` MFCCs, from `channels` filters between two frequencies."""
    bins, spacing = torch.arange(power.shape[2], device=power.device), rate.double() / 2
    spacing = spacing / (power.shape[2] - 1)
    is_used = (bins >= (1.5 + low / spacing).floor()) & (bins <= high / spacing)
    span = torch.tensor((700 + high) / (700 + low), dtype=torch.float64, device=power.device).log()
    mels = ((700 + bins.double() * spacing) / (700 + low)).log() / span * (channels + 1)
    filters = torch.arange(channels, device=power.device)
    triangles = (1 - abs(mels[:, None] - filters - 1)).clamp(min=0) * is_used[:, None]
    energies = (power.sqrt() @ triangles.float()).clamp(min=1e-12).log()
    angles = (filters[:, None] + 0.5) * torch.arange(count, device=power.device) * torch.pi
    return energies @ torch.cos(angles / channels) * (2 / channels) ** 0.5


def decode_greedily(
    logits: Tensor, lengths: Tensor, merge_repeated: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The best CTC path through [time, batch, class] as a sparse tensor, and its cost."""
    best = logits.argmax(2).T
    is_inside = torch.arange(best.shape[1], device=best.device) < lengths[:, None]
    is_kept = is_inside & (best != logits.shape[2] - 1)
    if merge_repeated:
        is_kept = is_kept & (best != shifted(best, 1, -1))
    columns = is_kept.long().cumsum(1)
    indices = torch.stack([is_kept.nonzero()[:, 0], columns[is_kept] - 1], dim=1)
    shape = torch.stack([torch.ones_like(columns[:, 0]).sum(), columns.max()])
    cost = -torch.where(is_inside, logits.amax(2).T, 0).sum(1, keepdim=True)
    return indices, best[is_kept], shape, cost


def follow_parents(parents: Tensor, is_alive: Tensor) -> Tensor:
    """For each step, the beam that each of the last step's beams came through."""
    beams = [torch.arange(parents.shape[2], device=parents.device).expand(parents.shape[1:])]
    for step in range(len(parents) - 1, 0, -1):
        beams.append(torch.where(is_alive[step], parents[step].gather(1, beams[-1]), beams[-1]))
    return torch.stack(beams[::-1])


def gather_tree(words: Tensor, parents: Tensor, lengths: Tensor, end: Tensor) -> Tensor:
    """The whole sequences that a beam search found, as [time, batch, beam]."""
    is_alive = torch.arange(words.shape[0], device=words.device)[:, None, None] < lengths[:, None]
    words = torch.where(is_alive, words.gather(2, follow_parents(parents.long(), is_alive)), end)
    return torch.where((words == end).long().cumsum(0) > 0, end, words)


def put(items: Sequence[Tensor | None], index: int, value: Tensor) -> list[Tensor | None]:
    """A list with that item replaced or added. None stands for an item that is not written yet."""
    return [*items[:index], *[None] * (index - len(items)), value, *items[index + 1 :]]


def put_rows(items: Sequence[Tensor | None], x: Tensor) -> list[Tensor | None]:
    return [*x.unbind(), *items[len(x) :]]


def put_at(items: Sequence[Tensor | None], places: Tensor, x: Tensor) -> list[Tensor | None]:
    for place, row in zip(places.tolist(), x):
        items = put(items, place, row)
    return list(items)


def pieces(x: Tensor, lengths: Tensor) -> list[Tensor]:
    return list(x.split(lengths.tolist()))


def resized(items: Sequence[Tensor | None], count: int) -> list[Tensor | None]:
    return [*items[:count], *[None] * (count - len(items))]


def item(items: Sequence[Tensor | None], index: int, blank: Tensor | None = None) -> Tensor:
    """An item that was never written reads as zeros."""
    found = blank if items[index] is None else items[index]
    if found is None:
        return torch.zeros_like(next(each for each in items if each is not None))
    return found


def stacked(items: Sequence[Tensor | None], blank: Tensor | None = None) -> Tensor:
    if not items and blank is not None:
        return blank[None][:0]
    return torch.stack([item(items, index, blank) for index in range(len(items))])


def joined(items: Sequence[Tensor | None], blank: Tensor | None = None) -> Tensor:
    return torch.cat([each for each in (blank, *items) if each is not None])
