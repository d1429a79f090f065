"""Whole models through `from-onnx --check`, and the example that runs one from C++."""

import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from torch import nn

from harness import ROOT, run_cli


class GraphNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(6, 6)

    def forward(self, x, edges):
        messages = self.linear(x)[edges[0]]
        summed = torch.zeros_like(x).scatter_add(0, edges[1, :, None].expand_as(messages), messages)
        return summed.relu().mean(0), summed[edges[0], edges[1] % 6]


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU())
        down = nn.MaxPool2d(2, ceil_mode=True), nn.Conv2d(4, 8, 3, padding=1), nn.LeakyReLU()
        self.middle = nn.Sequential(*down, nn.ConvTranspose2d(8, 4, 2, 2))
        self.last = nn.Conv2d(8, 2, 1)

    def forward(self, image):
        skip = self.first(image)
        return self.last(torch.cat([skip, self.middle(skip)], 1)).argmax(1)


class DetectionHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.heat, self.boxes = nn.Conv2d(5, 3, 3, padding=1), nn.Conv2d(5, 4, 1)

    def forward(self, features):
        heat = self.heat(features).sigmoid()
        peaks = heat * (nn.functional.max_pool2d(heat, 3, 1, 1) == heat)
        scores, classes = peaks.flatten(2).max(1)
        best = scores.topk(5).indices
        boxes = self.boxes(features).flatten(2).gather(2, best[:, None].expand(-1, 4, -1))
        return boxes, classes.gather(1, best)


IMAGE_AXES = {0: "batch", 2: "height", 3: "width"}
EXPORTED = {
    GraphNetwork: [(torch.ones(7, 6), {0: "nodes"}), (torch.ones(2, 9).long(), {1: "edges"})],
    UNet: [(torch.ones(1, 3, 8, 8), IMAGE_AXES)],
    DetectionHead: [(torch.ones(1, 5, 8, 8), IMAGE_AXES)],
}


def assert_all_served(path, folder, *options):
    done = run_cli("from-onnx", path, "--out", folder / "spec.toml", "--conv", "--check", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    served, wanted = re.fullmatch(
        r"served (\d+) of (\d+) nodes", done.stdout.splitlines()[-1]
    ).groups()
    assert served == wanted
    assert f"check: {served} nodes agree" in done.stdout


@pytest.mark.parametrize("kind", EXPORTED)
def test_exported_models(kind, tmp_path):
    torch.manual_seed(0)
    inputs, axes = zip(*EXPORTED[kind], strict=True)
    named = {f"input{n}": own for n, own in enumerate(axes)}
    options = {"input_names": [*named], "dynamic_axes": named, "opset_version": 17, "dynamo": False}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(kind(), inputs, tmp_path / "model.onnx", **options)
    assert_all_served(tmp_path / "model.onnx", tmp_path, "--fuse")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("repository", "file"),
    [
        ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
        ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
        ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    ],
)
def test_published_models(repository, file, tmp_path):
    assert_all_served(hf_hub_download(repository, file), tmp_path)


def test_the_manuals_three_commands(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.DOTALL)
    (commands,) = [block for block in blocks if "examples/onnx" in block]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    printed = subprocess.check_output(
        ["bash", "-ec", commands], cwd=tmp_path, env=os.environ | path
    )
    assert printed.endswith(b"classes: 2 1\n")
