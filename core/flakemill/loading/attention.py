"""Keeps the documents of a packed row from seeing each other in a model of transformers.

Eager, SDPA and flex attention find the documents by their restarted `position_ids`, unless there is an
`attention_mask` or a cache. FlashAttention needs their boundaries under four names of its own. Collators add
the mask and drop the names, so a hook on the model puts that right after the last of them.
"""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill.errors import InvalidValueError
from flakemill.loading.callers import calling_frame

PROBE_LENGTHS = [[14, 10], [5, 9, 10]]  # two rows of short documents, where a leak shows most
LEAST_TOLERANCE, LOSS_TOLERANCE = 1e-4, 0.02


def flash_arguments(edges: Sequence[int] | NDArray[Any]) -> dict[str, NDArray[Any]]:
    """`edges` are where each document of the flattened batch starts, and the end."""
    bounds = np.array(edges, np.int32)
    longest = np.array((bounds[1:] - bounds[:-1]).max(), np.int64)
    return {
        "cu_seq_lens_q": bounds,
        "cu_seq_lens_k": bounds,
        "max_length_q": longest,
        "max_length_k": longest,
    }


def edges_of(position_ids: NDArray[Any]) -> NDArray[np.int64]:
    starts = position_ids == 0
    starts[:, 0] = True
    return np.append(np.flatnonzero(starts), starts.size)


def hook_model(model: Any) -> None:
    if _separate_documents not in model._forward_pre_hooks.values():
        model.register_forward_pre_hook(_separate_documents, with_kwargs=True)


def hook_calling_trainer() -> None:
    """A `Trainer` would otherwise learn from rows whose documents see each other, and say nothing."""
    frame = calling_frame("transformers.trainer")
    trainer = frame.f_locals.get("self") if frame else None
    if not hasattr(model := getattr(trainer, "model", None), "register_forward_pre_hook"):
        return
    if (passed_on := getattr(trainer, "_signature_columns", None)) and "position_ids" not in passed_on:
        raise _refusal(model, "the Trainer gives it no position_ids, as its forward names none")
    hook_model(model)


def _refusal(model: Any, cause: str) -> InvalidValueError:
    return InvalidValueError(
        f"{type(model).__name__} cannot keep packed documents apart: {cause}. "
        "Train it on one document a row, from TokenArray.open(...) and its masks"
    )


def _separate_documents(model: Any, arguments: Any, named: dict[str, Any]) -> tuple[Any, Any] | None:
    """Changes only a call in which some row holds several documents, so generating works as before."""
    import torch

    positions: Any = named.get("position_ids")
    mask = named.get("attention_mask")
    if getattr(positions, "ndim", 0) != 2 or named.get("past_key_values") is not None:
        return None
    if mask is not None and getattr(mask, "shape", None) != positions.shape:  # the caller's own pattern
        return None
    starts = positions == 0 if mask is None else (positions == 0) & (mask != 0)
    if not (starts.sum(1) > 1).any():
        return None
    edges = edges_of(positions.cpu().numpy())
    numbers = np.repeat(np.arange(len(edges) - 1, dtype=np.int32), np.diff(edges))
    arrays = flash_arguments(edges) | {"seq_idx": numbers.reshape(positions.shape)}  # for convolutions
    changes: dict[str, Any] = {
        name: torch.from_numpy(array).to(positions.device) if array.ndim else int(array)
        for name, array in arrays.items()
    }
    changes["use_cache"] = False
    accepted = inspect.signature(model.forward).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        changes = {name: value for name, value in changes.items() if name in accepted}
    return arguments, named | changes | ({} if mask is None else {"attention_mask": None})


def check_model(model: Any, id_limit: int) -> None:
    """Raise unless the model treats a packed document as it does the same one alone."""
    import torch

    weights = next(each for each in model.parameters() if each.is_floating_point())
    positions = torch.tensor([[n for length in row for n in range(length)] for row in PROBE_LENGTHS])
    replaced = PROBE_LENGTHS[1][0]  # the second row's first document
    ids = torch.randint(id_limit, positions.shape, generator=torch.Generator().manual_seed(0))
    other_ids = ids.clone()
    other_ids[1, :replaced] = (ids[1, :replaced] + 1) % id_limit

    def logits(ids: Any, **more: Any) -> Any:
        inputs = {name: value.to(weights.device) for name, value in (more | {"input_ids": ids}).items()}
        return model(**inputs).logits.flatten(0, 1).cpu()

    modes = {module: module.training for module in model.modules()}
    model.eval()  # no dropout
    try:
        with torch.no_grad():
            packed = logits(ids, position_ids=positions)
            beside_others = logits(other_ids, position_ids=positions)
            documents = ids.flatten().split([length for row in PROBE_LENGTHS for length in row])
            alone = torch.cat([logits(document[None]) for document in documents])
    except ValueError as error:  # some layers say so themselves
        raise _refusal(model, str(error).rstrip(".")) from error
    finally:
        for module, mode in modes.items():
            module.training = mode

    # The loss alone would hide a small leak in the rounding of 16-bit numbers. Two calls of one shape round
    # alike, so a change in the later documents comes from the replaced one. Where they do not, as with
    # experts or quantisation, the first row changes too.
    moved = ((packed - beside_others).float().abs().mean(1) / packed.float().std(1)).view_as(ids)
    leak, rounding = moved[1, replaced:].mean(), LEAST_TOLERANCE
    if moved[0].any():
        rounding = max(rounding, *(2 * torch.finfo(each.dtype).eps for each in (weights, packed)))
    has_target = positions.flatten()[1:] > 0
    packed_loss, own_loss = (
        torch.nn.functional.cross_entropy(each[:-1][has_target].float(), ids.flatten()[1:][has_target]).item()
        for each in (packed, alone)
    )
    if not (leak <= rounding and abs(packed_loss - own_loss) <= LOSS_TOLERANCE * own_loss):
        raise _refusal(
            model,
            f"test documents have a loss of {packed_loss:.4f} when packed and {own_loss:.4f} alone, "
            f"and their logits move by {leak:.2%} with their neighbours",
        )
