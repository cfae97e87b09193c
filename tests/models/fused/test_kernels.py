import pytest
import torch
import torch.nn.functional as F

pytest.importorskip("triton")

from gpubench.models.fused import attention, overlap, pointwise, products
from gpubench.models.fused.tiles import AttentionTile, Tile
from gpubench.models.fused.weights import Attention, Projection

pytestmark = pytest.mark.usefixtures("interpreter")


@pytest.mark.parametrize("batch", [1, 3, 20, 40, 70])
@pytest.mark.parametrize("kind", ["normed", "gated", "added"])
def test_products_on_sizes_that_fill_no_tile(batch, kind, monkeypatch):
    monkeypatch.setattr(overlap, "HOPPER", 0)  # the CPU's generation: it then takes Hopper's tiles
    for module in (products, pointwise):
        monkeypatch.setattr(module, "launch_options", lambda device: {"OVERLAP": False})
    torch.manual_seed(0)
    rows, width = 37, 4112
    x, norm, residual = torch.randn(batch, width), torch.randn(width), torch.randn(batch, rows)
    weight, up = torch.randn(2, rows, width) / width**0.5
    normed = F.rms_norm(x, (width,), norm, eps=0.5)
    if kind == "normed":
        expected, actual = normed @ weight.T, products.project(Projection(weight, norm, 0.5), x, None)
    elif kind == "gated":
        expected = F.silu(normed @ weight.T) * (normed @ up.T)
        actual = products.project(Projection(weight, norm, 0.5, up), x, None)
    else:
        expected, actual = residual + x @ weight.T, residual
        products.project(Projection(weight), x, residual)
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize("width", [48, 128, 272])
def test_a_preloaded_block_counts_once(width, monkeypatch):
    monkeypatch.setattr(products, "product_tile", lambda *_: Tile(1, 4, 128, 1, preload=True))
    torch.manual_seed(0)
    x, norm, (weight, up) = torch.randn(1, width), torch.randn(width), torch.randn(2, 7, width) / width**0.5
    normed = F.rms_norm(x, (width,), norm, eps=0.5)
    actual = products.project(Projection(weight, norm, 0.5, up), x)
    torch.testing.assert_close(actual, F.silu(normed @ weight.T) * (normed @ up.T), atol=2e-5, rtol=0)


@pytest.mark.parametrize(("span", "preload"), [(32, 0), (32, 64), (128, 32)])
@pytest.mark.parametrize(
    ("now", "window"), [(0, None), (32, None), (33, None), (99, None), (90, 40), (50, 1)]
)
def test_attention_sees_its_window_and_nothing_else(span, preload, now, window, monkeypatch):
    monkeypatch.setattr(attention, "attention_tile", lambda *_: AttentionTile(span, 16, preload=preload))
    torch.manual_seed(0)
    batch, heads, kv_heads, head_dim, capacity = 2, 6, 2, 32, 100
    qkv = torch.randn(batch, heads + 2 * kv_heads, head_dim) * 2
    first = max(0, now + 1 - (window or capacity))
    cache = torch.full((2, batch, kv_heads, capacity, head_dim), torch.nan)
    cache[..., first:now, :].normal_()
    expected_cache = cache.clone()
    expected_cache[..., now, :] = torch.stack(qkv[:, heads:].chunk(2, dim=1))
    unturned = torch.stack([torch.ones(capacity, head_dim), torch.zeros(capacity, head_dim)], dim=1)

    layer, position = Attention(heads, kv_heads, head_dim, window), torch.tensor([now], dtype=torch.int32)
    actual = attention.attend(layer, qkv.flatten(1), cache, unturned, position)

    keys, values = expected_cache[..., first : now + 1, :]
    expected = F.scaled_dot_product_attention(qkv[:, :heads, None], keys, values, enable_gqa=True)
    torch.testing.assert_close(actual, expected.flatten(1), atol=1e-5, rtol=0)
    torch.testing.assert_close(cache, expected_cache, equal_nan=True)


def test_pick_takes_the_first_of_the_highest_and_never_leaves_the_vocabulary():
    logits = -1 - torch.rand(4, 40_000)
    logits[0, 39_999] = logits[1, [9, 16_390, 16_393]] = logits[2, 0] = -0.5
    logits[3] = torch.nan
    tokens, position = torch.full((4,), -1), torch.tensor([7], dtype=torch.int32)
    pointwise.pick(logits, tokens, position, torch.ones(1, dtype=torch.int32))
    assert tokens.tolist() == [39_999, 9, 0, 0]
    assert position.item() == 8
