"""The models of `pfc` and `lstm` as they are usually written: one run, with no probes and no storage."""

import torch
from torch import Tensor, nn

from benchmarks.timing import Work

FACES, CUES, EMBEDDING, HIDDEN = 16, 2, 32, 128


class Gated(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(FACES, EMBEDDING)
        self.hidden = nn.Linear(2 * EMBEDDING, HIDDEN)
        self.output = nn.Linear(HIDDEN, 2)

    def forward(self, faces: Tensor, control: Tensor) -> Tensor:
        return self.output(self.hidden(self.embed(faces).flatten(1)).relu() * control)


def updates(observations: Tensor, targets: Tensor, batch_size: int) -> Work:
    """A whole run. Its trials and control signals are ready before the clock starts."""
    faces = observations[:, CUES:].reshape(-1, 2, FACES)
    control = observations[:, :CUES].repeat_interleave(HIDDEN // CUES, dim=1)
    batches = list(zip(*(part.split(batch_size) for part in (faces, control, targets)), strict=True))

    def work() -> int:
        model = Gated()
        optimizer = torch.optim.Adam(model.parameters(), lr=0.001)
        for batch_faces, batch_control, batch_targets in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch_faces, batch_control), batch_targets).backward()
            optimizer.step()
        return len(batches)

    return work


def lstm_run(observations: Tensor, targets: Tensor, window: int = 32) -> Work:
    """A whole run, by truncated backpropagation. It does not even clear its memory between episodes."""

    def work() -> int:
        cells, readout, state = nn.LSTM(observations.shape[1], 64), nn.Linear(64, 2), None
        optimizer = torch.optim.AdamW([*cells.parameters(), *readout.parameters()], 0.01, weight_decay=0.05)
        for seen, correct in zip(observations.split(window), targets.split(window), strict=True):
            outputs, (hidden, contents) = cells(seen, state)
            optimizer.zero_grad()
            nn.functional.cross_entropy(readout(outputs), correct).backward()
            optimizer.step()
            state = hidden.detach(), contents.detach()
        return 1

    return work
