"""The training loop, on Lightning."""

import logging
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning
import pandas as pd
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor
from torch.utils.data import DataLoader

from earspan.errors import EarspanError
from earspan.models.architectures.attending import EncoderDecoder
from earspan.models.architectures.network import Network
from earspan.models.checkpoints import save_epoch
from earspan.models.model import out_of_memory
from earspan.results.storage import atomic, write_table
from earspan.runtime.kernels import has_bfloat16
from earspan.training.data import Batch, Utterances

RESUME, HISTORY = "resume.ckpt", "history.csv"
WARM_UP, STEADY = 0.03, 0.4  # the shares of a run at which an annealed rate peaks, and then falls


class Trainee(lightning.LightningModule):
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

    def train_dataloader(self) -> DataLoader[Batch]:
        rank, devices, epoch = self.global_rank, self.trainer.world_size, self.current_epoch
        keys = [(epoch, batch[rank::devices]) for batch in self.utterances.batches(epoch, devices)]
        # On a processor, workers would only take cores from the network.
        cores = 0 if self.device.type == "cpu" else (os.cpu_count() or 1) // devices
        dataset: Any = self.utterances
        return DataLoader(dataset, batch_size=None, sampler=keys, num_workers=min(cores, 8))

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
        share = min(done / WARM_UP, 1, (1 - done) / (1 - STEADY)) if self.preset.anneal else 1
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.preset.learning_rate * share
        if batch.tensors is None:
            return None
        loss = self.network.loss(*batch.tensors, guide=self.preset.guide * (1 - done))
        self.losses.append(loss.detach())
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        self.stepped = time.perf_counter()

    def on_train_epoch_end(self) -> None:
        epoch, seconds = self.current_epoch + 1, time.perf_counter() - self.began
        if not self.losses:
            raise EarspanError(f"No recording could be read, such as {self.skipped.popitem()}.")
        loss = float(self.trainer.strategy.reduce(torch.stack(self.losses).mean()))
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


def fit(trainee: Trainee, device: torch.device, *, full_precision: bool) -> None:
    """Under torchrun, each process trains on its own device with a share of every batch."""
    count = int(os.environ.get("WORLD_SIZE", "1"))
    here = int(os.environ.get("LOCAL_WORLD_SIZE", count))
    precision: Any = "32-true"
    if not full_precision and (device.type == "cuda" or has_bfloat16(device)):
        precision = "bf16-mixed" if has_bfloat16(device) else "16-mixed"
    resume = trainee.folder / RESUME
    # Unguided, the encoder-decoder does not use its CTC layer.
    unused = isinstance(trainee.network, EncoderDecoder) and not trainee.preset.guide
    with _quietly():
        trainer = lightning.Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" and count == 1 else here,
            num_nodes=count // here,
            strategy=DDPStrategy(find_unused_parameters=unused) if count > 1 else "auto",
            plugins=TorchElasticEnvironment() if count > 1 else LightningEnvironment(),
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
def _quietly() -> Iterator[None]:
    """Keep Lightning's advice, which users of earspan cannot act on, off the terminal."""
    logging.disable(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        logging.disable(logging.NOTSET)
