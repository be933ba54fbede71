"""Training steps of a small perceptron on an Ascend NPU. It has not run on hardware."""

import argparse

import torch
import torch_npu  # type: ignore[import-not-found, unused-ignore]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    steps = parser.parse_args().steps

    torch.manual_seed(0)
    layers = [torch.nn.Linear(1024, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 1024)]
    network = torch.nn.Sequential(*layers).to("npu", torch.float16)
    x = torch.randn(4096, 1024).to("npu", torch.float16)

    for _ in range(steps):
        network.zero_grad()
        network(x).float().square().mean().backward()
    torch_npu.npu.synchronize()


if __name__ == "__main__":
    main()
