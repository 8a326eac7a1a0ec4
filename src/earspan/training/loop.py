"""The training loop, on Lightning."""

import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

import lightning
import pandas as pd
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor

from earspan.errors import EarspanError
from earspan.inputs.quieting import quieted
from earspan.models.architectures.attending import EncoderDecoder
from earspan.models.architectures.network import Network
from earspan.models.checkpoints import save_epoch
from earspan.models.model import out_of_memory
from earspan.results.storage import atomic, write_table
from earspan.runtime.kernels import has_bfloat16
from earspan.training.data import Batch, Epoch, Utterances
from earspan.training.folder import HISTORY, RESUME

logger = logging.getLogger(__name__)

Precision = Literal["32-true", "bf16-mixed", "16-mixed"]

# The shares of a run at which an annealed learning rate peaks, and at which it starts to fall.
WARM_UP, STEADY = 0.03, 0.4
LIGHTNING_LOGGERS = ("lightning", "lightning.pytorch", "lightning.fabric")


class Trainee(lightning.LightningModule):
    """A network with its data, which writes a checkpoint and its history after each epoch."""

    def __init__(
        self,
        network: Network,
        utterances: Utterances,
        folder: Path,
        report: Callable[[float, float], None],
    ) -> None:
        super().__init__()
        self.network, self.utterances, self.preset = network, utterances, utterances.preset
        self.folder, self.report = folder, report
        self.history: list[dict[str, float]] = []
        self.skipped: dict[str, str] = {}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), weight_decay=self.preset.weight_decay)

    def train_dataloader(self) -> Epoch:
        devices, epoch = self.trainer.world_size, self.current_epoch
        batches = self.utterances.batches(epoch, devices)
        shares = [batch[self.global_rank :: devices] for batch in batches]
        return Epoch(self.utterances, epoch, shares, reader_threads(self.device, devices))

    def on_train_epoch_start(self) -> None:
        self.losses: list[Tensor] = []
        self.began = self.stepped = time.perf_counter()
        self.waited = 0.0

    def training_step(self, batch: Batch, index: int) -> Tensor | None:
        self.waited += time.perf_counter() - self.stepped
        self.skipped |= batch.skipped
        steps = self.trainer.num_training_batches
        done = (self.current_epoch + (index + 0.5) / steps) / self.preset.epochs
        self.report(done * 1000, 1000)
        share = annealed(done) if self.preset.anneal else 1
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.preset.learning_rate * share
        if batch.tensors is None:
            return self._loss_without_data()
        loss = self.network.loss(*batch.tensors, guide=self.preset.guide * (1 - done))
        self.losses.append(loss.detach())
        return loss

    def _loss_without_data(self) -> Tensor | None:
        """Alone, the step is skipped. Other processes wait for gradients, so they get zeros."""
        if self.trainer.world_size == 1:
            return None
        return 0 * torch.stack([weight.sum() for weight in self.parameters()]).sum()

    def _mean_loss(self) -> float:
        """Over the epoch's steps in all processes, of which some may have read nothing."""
        total = torch.stack(self.losses).sum() if self.losses else torch.zeros(())
        own = torch.tensor([float(total), len(self.losses)], device=self.device)
        total, steps = self.trainer.strategy.reduce(own, reduce_op="sum")
        if not steps:
            name, reason = self.skipped.popitem()
            raise EarspanError(f"No recording could be read, such as {name} ({reason}).")
        return float(total / steps)

    def on_train_batch_end(self, *_: Any) -> None:
        self.stepped = time.perf_counter()

    def on_train_epoch_end(self) -> None:
        epoch, seconds = self.current_epoch + 1, time.perf_counter() - self.began
        loss = self._mean_loss()
        if not all(weight.isfinite().all() for weight in self.parameters()):
            raise EarspanError(
                f"Training diverged in epoch {epoch}. Earlier epochs are kept. Start again with a "
                "lower learning rate."
            )
        self.history.append(
            {"epoch": epoch, "loss": loss, "seconds": seconds, "data_seconds": self.waited}
        )
        if self.trainer.is_global_zero:
            save_epoch(self.network, self.folder, epoch)
            with atomic(self.folder / HISTORY) as (draft,):
                write_table(pd.DataFrame(self.history), draft)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = self.history

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]


def annealed(done: float) -> float:
    """The share of the peak learning rate to use when a share `done` of the run is over."""
    rising = done / WARM_UP
    falling = (1 - done) / (1 - STEADY)
    return min(rising, 1, falling)


def reader_threads(device: torch.device, processes: int) -> int:
    """Zero on a processor, where they would only take cores from the network."""
    return 0 if device.type == "cpu" else max((os.cpu_count() or 1) // processes, 1)


def choose_precision(network: Network, device: torch.device, *, full_precision: bool) -> Precision:
    """Lightning's name for the number format. Only "16-mixed" comes with a gradient scaler."""
    recurrent = any(isinstance(part, torch.nn.RNNBase) for part in network.modules())
    precision: Precision
    if full_precision:
        precision, reason = "32-true", "full precision was asked for"
    elif device.type == "cuda" and recurrent:
        # Its autocast ignores the format that is asked for. Unscaled, small gradients would vanish.
        precision, reason = "16-mixed", "cuDNN runs LSTMs in float16, which needs a gradient scaler"
    elif device.type in ("cpu", "cuda") and has_bfloat16(device):
        precision, reason = "bf16-mixed", "it has bfloat16"
    elif device.type == "cuda":
        precision, reason = "16-mixed", "it has no bfloat16"
    else:
        precision, reason = "32-true", "no faster format is known to be safe there"
    logger.info("Training on %s in %s precision: %s.", device, precision, reason)
    return precision


def fit(trainee: Trainee, device: torch.device, *, full_precision: bool) -> None:
    """Under torchrun, each process trains on its own device with a share of every batch."""
    processes = int(os.environ.get("WORLD_SIZE", "1"))
    on_this_machine = int(os.environ.get("LOCAL_WORLD_SIZE", processes))
    shared = processes > 1
    precision = choose_precision(trainee.network, device, full_precision=full_precision)
    resume = trainee.folder / RESUME
    # Unguided, the encoder-decoder does not use its CTC layer.
    unused = isinstance(trainee.network, EncoderDecoder) and not trainee.preset.guide
    with _lightning_contained(device):
        trainer = lightning.Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" and not shared else on_this_machine,
            num_nodes=processes // on_this_machine,
            strategy=DDPStrategy(find_unused_parameters=unused) if shared else "auto",
            plugins=TorchElasticEnvironment() if shared else LightningEnvironment(),
            precision=precision,
            max_epochs=trainee.preset.epochs,
            gradient_clip_val=1.0,
            reload_dataloaders_every_n_epochs=1,
            use_distributed_sampler=False,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            callbacks=ModelCheckpoint(trainee.folder, resume.stem, enable_version_counter=False),
        )
        try:
            trainer.fit(trainee, ckpt_path=resume if resume.exists() else None, weights_only=True)
        except SystemExit:
            if trainer.interrupted:  # Lightning would end the caller's whole program
                raise KeyboardInterrupt from None
            raise
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            raise EarspanError(f"Out of memory on {device}. Use a smaller batch size.") from error
        except OSError as error:
            raise EarspanError(f"Cannot write {resume}: {error.strerror or error}.") from error


@contextmanager
def _lightning_contained(device: torch.device) -> Iterator[None]:
    """Hide Lightning's advice, which users of earspan cannot act on, and undo what it sets.

    It makes its GPU the current one, and starts to ignore Ctrl-C at the first one.
    """
    with ExitStack() as restore, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        restore.enter_context(quieted(*map(logging.getLogger, LIGHTNING_LOGGERS)))
        if device.type == "cuda":
            restore.enter_context(torch.cuda.device(device))
        on_interrupt = signal.getsignal(signal.SIGINT)
        if on_interrupt is not None and threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, signal.SIGINT, on_interrupt)
        yield
