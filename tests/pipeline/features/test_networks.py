"""Tiny networks with random weights: each gives the right tokens, or is refused in words."""

import json

import numpy as np
import pytest

from tiledseg import InputError
from tiledseg.pipeline.features import network

torch = pytest.importorskip("torch", reason="needs the pretrained extra")
transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*scaled as for ImageNet")

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
VIT = SMALL | {"intermediate_size": 32}
STAGES = {"depths": [1, 1, 1, 1], "hidden_sizes": [8, 16, 16, 16]}
WINDOWS = {"embed_dim": 8, "depths": [2, 2, 2, 1], "num_heads": [1, 1, 1, 1]}
TEXT = VIT | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
SAM = {"mlp_dim": 32, "global_attn_indexes": [1], "image_size": 128, "initializer_range": 0.02}

ARCHITECTURES = {
    "ViT": VIT,
    "ViT, of one channel": VIT | {"num_channels": 1},
    "ViT, deep": VIT | {"num_hidden_layers": 8, "patch_size": 14},
    "ViTMAE": VIT,
    "Yolos": VIT | {"image_size": [64, 96]},
    "DeiT": VIT,
    "Beit": VIT | {"use_relative_position_bias": True},
    "DINOv3ViT": VIT | {"num_register_tokens": 4},
    "CLIP": {"vision_config": VIT, "text_config": TEXT},
    "Siglip": {"vision_config": VIT, "text_config": TEXT},
    "SamVision": SMALL | SAM,
    "Swin": WINDOWS,
    "Hiera": WINDOWS,
    "ConvNext": STAGES,
    "ResNet": STAGES | {"embedding_size": 8, "layer_type": "basic"},
    "ResNet, of one channel": STAGES | {"embedding_size": 8, "num_channels": 1},
}
TIMM = {
    "vit_tiny_patch16_224": {"embed_dim": 24, "depth": 2},
    "vit_small_patch14_reg4_dinov2": {"embed_dim": 24, "depth": 8},
    "deit_tiny_distilled_patch16_224": {"embed_dim": 24, "depth": 2},
    "beit_base_patch16_224": {"embed_dim": 24, "depth": 2},
    "swin_tiny_patch4_window7_224": {"embed_dim": 24, "depths": [1, 1, 1, 1]},
    "convnext_atto": {},
    "test_efficientnet": {},
}
# With random weights, a wide convolution makes as much of a neighbour as of its own cell.
WIDE_KERNELS = ("ResNet", "Sam", "test_efficientnet")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    transformers.utils.logging.disable_progress_bar()


def save(folder, name, settings=None, maker=transformers.AutoModel):
    config = getattr(transformers, f"{name.partition(',')[0]}Config")
    model = maker.from_config(config(**settings or ARCHITECTURES[name]))
    model.save_pretrained(folder)
    return model.eval()


def save_timm(folder, name, **stated):
    timm = pytest.importorskip("timm", reason="needs timm, and so torchvision")
    model = timm.create_model(name, **TIMM[name]).eval()
    safetensors.save_model(model, folder / "model.safetensors")
    keys = ("input_size", "fixed_input_size", "mean", "std")
    described = {key: model.pretrained_cfg[key] for key in keys}
    config = {"architecture": name, "model_args": TIMM[name], "pretrained_cfg": described | stated}
    (folder / "config.json").write_text(json.dumps(config | {"num_classes": model.num_classes}))
    return model


def picture(rows, columns):
    return np.random.default_rng(0).integers(0, 128, (3, 16 * rows, 16 * columns), "u1")


def tokens(folder, pixels):
    return network.Network.named(str(folder))([pixels])[0].astype("f4")


def assert_tokens_are_in_place(folder, name):
    reach = 1 if name.startswith(WIDE_KERNELS) else 0
    features = len(tokens(folder, picture(4, 4)))
    for shape, cell in (((10, 12), (3, 7)), ((19, 5), (17, 1)), ((1, 36), (0, 30))):
        plain = picture(*shape)
        changed = plain.copy()
        changed[:, 16 * cell[0] :, 16 * cell[1] :][:, :16, :16] = 255
        gaps = np.abs(tokens(folder, changed) - tokens(folder, plain))
        assert gaps.shape == (features, *shape)
        found = np.unravel_index(gaps.sum(axis=0).argmax(), shape)
        assert np.abs(np.subtract(found, cell)).max() <= reach


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_change_to_a_cell_shows_in_its_token(name, tmp_path):
    save(tmp_path, name)
    assert_tokens_are_in_place(tmp_path, name)


@pytest.mark.parametrize("name", TIMM)
def test_the_same_for_timm(name, tmp_path):
    save_timm(tmp_path, name)
    assert_tokens_are_in_place(tmp_path, name)


def test_timm_gives_the_tokens_that_it_gives_by_itself(tmp_path):
    mean, deviation = (0.7, 0.5, 0.6), (0.2, 0.3, 0.1)
    model = save_timm(tmp_path, "vit_tiny_patch16_224", mean=mean, std=deviation)
    pixels = picture(14, 14)
    batch = (pixels.transpose(1, 2, 0) / 255 - mean) / deviation
    own = model.forward_features(torch.tensor(batch).float().permute(2, 0, 1)[None])
    expected = own[0, 1:].detach().numpy().T.reshape(-1, 14, 14)
    np.testing.assert_allclose(tokens(tmp_path, pixels), expected, atol=0.1)


DISORDERS = {
    "shuffled": lambda state: state[:, torch.randperm(state.shape[1])],
    "reversed": lambda state: state.flip(1),
    "two off": lambda state: state.roll(2, dims=1),
    "right in the first half": lambda state: torch.cat([state[:, :72], state[:, 72:].flip(1)], 1),
    "noisy": lambda state: state + 0.1 * torch.randn_like(state),
}


@pytest.mark.parametrize("disorder", DISORDERS)
def test_tokens_in_an_unknown_order_are_refused(disorder, tmp_path, monkeypatch):
    save(tmp_path, "ViT")
    real = transformers.ViTModel.forward

    def forward(self, pixel_values, **options):
        output = real(self, pixel_values, **options)
        output.last_hidden_state = DISORDERS[disorder](output.last_hidden_state)
        return output

    monkeypatch.setattr(transformers.ViTModel, "forward", forward)
    with pytest.raises(InputError, match=r"that part's token|other tokens each time"):
        tokens(tmp_path, picture(4, 4))


def change_weights(folder, change):
    path = folder / "model.safetensors"
    safetensors.save_file(change(safetensors.load_file(path)), path, {"format": "pt"})


def change_config(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.mark.parametrize(
    ("name", "lost"), [("ViT", "cls_token"), ("ViT", "layernorm_after.bias"), ("ResNet", "_var")]
)
def test_missing_weights_are_refused(name, lost, tmp_path):
    save(tmp_path, name)
    change_weights(tmp_path, lambda all: {k: w for k, w in all.items() if not k.endswith(lost)})
    with pytest.raises(InputError, match=f"{lost} is missing"):
        tokens(tmp_path, picture(4, 4))


@pytest.mark.parametrize(
    "maker", [transformers.AutoModel, transformers.AutoModelForImageClassification]
)
@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"num_hidden_layers": 1}, "has no place"),
        ({"qkv_bias": False}, "has no place"),
        ({"intermediate_size": 16}, "has another shape"),
    ],
)
def test_weights_of_another_architecture_are_refused(settings, problem, maker, tmp_path):
    save(tmp_path, "ViT", maker=maker)
    change_config(tmp_path, **settings)
    with pytest.raises(InputError, match=problem):
        tokens(tmp_path, picture(4, 4))


def test_timm_weights_that_the_configuration_leaves_out_are_refused(tmp_path):
    save_timm(tmp_path, "vit_tiny_patch16_224")
    change_weights(tmp_path, lambda weights: weights | {"blocks.0.ls1.gamma": torch.ones(24)})
    with pytest.raises(InputError, match=r"ls1\.gamma has no place"):
        tokens(tmp_path, picture(4, 4))


def test_a_head_and_a_missing_pooler_do_no_harm(tmp_path):
    model = save(tmp_path, "ViT", maker=transformers.AutoModelForImageClassification)
    (tmp_path / "preprocessor_config.json").write_text('{"do_normalize": false}')
    pixels = picture(14, 14)
    own = model.vit(torch.tensor(pixels[None] / 255).float()).last_hidden_state
    expected = own[0, 1:].detach().numpy().T.reshape(-1, 14, 14)
    np.testing.assert_allclose(tokens(tmp_path, pixels), expected, atol=0.1)


@pytest.mark.parametrize(
    ("processor", "settings"),
    [
        ("ViT", {}),
        ("ViT", {"do_normalize": False}),
        ("ViT", {"do_rescale": False, "image_mean": [120, 110, 100], "image_std": [60, 50, 40]}),
        ("ViT", {"rescale_factor": 1 / 127.5, "image_mean": 1.0, "image_std": 1.0}),
        ("CLIP", {}),
        ("MobileViT", {}),
        ("EfficientNet", {"image_std": [0.4, 0.5, 0.6]}),
        (
            "EfficientNet",
            {"rescale_offset": True, "rescale_factor": 1 / 127.5, "include_top": False},
        ),
    ],
)
@pytest.mark.parametrize("is_abridged", [False, True])
def test_a_network_gets_what_its_own_processor_gives(processor, settings, is_abridged, tmp_path):
    save(tmp_path, "ViT")
    own = getattr(transformers, f"{processor}ImageProcessorPil")(**settings)
    own.save_pretrained(tmp_path)
    if is_abridged:
        stated = settings | {"image_processor_type": f"{processor}ImageProcessor"}
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated))
    flat = np.broadcast_to(np.uint8([200, 90, 30]), (64, 64, 3)).copy()
    expected = own(flat, return_tensors="np")["pixel_values"][0, :, 100, 100]
    backbone, *scaling = network._load(network.Network.named(str(tmp_path)))
    seen = []
    backbone.encoder.module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    network._run(backbone, *scaling, flat.transpose(2, 0, 1)[None])
    np.testing.assert_allclose(seen[0][0, :, 9, 9], expected, rtol=1e-4)


def test_another_preparation_makes_another_network(tmp_path):
    save(tmp_path, "ViT")
    with pytest.warns(UserWarning, match="scaled as for ImageNet"):
        network._load(before := network.Network.named(str(tmp_path)))
    (tmp_path / "preprocessor_config.json").write_text('{"do_normalize": false}')
    with pytest.raises(InputError, match="have changed"):
        before.fetch()


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [("Bert", TEXT, "not a network for images"), ("ViT", VIT | {"num_channels": 6}, "6 channels")],
)
def test_a_network_for_other_input_is_refused(name, settings, reason, tmp_path):
    save(tmp_path, name, settings)
    with pytest.raises(InputError, match=reason):
        tokens(tmp_path, picture(4, 4))
