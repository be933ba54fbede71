"""Training steps of one transformer layer, with a Triton kernel beside PyTorch's own."""

import argparse
import os
import time

import torch
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def scale_kernel(x: tl.tensor, y: tl.tensor, n: int, block: tl.constexpr) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + i, tl.load(x + i, mask=i < n) * 2, mask=i < n)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    steps = parser.parse_args().steps
    mistake = os.environ.get("MISTAKE")

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(
        1024, 16, 4096, batch_first=True, device="cuda", dtype=torch.bfloat16
    )
    x = torch.randn(8, 512, 1024, device="cuda", dtype=torch.bfloat16)
    y = torch.empty_like(x)

    def step() -> None:
        output = layer(x)
        if mistake == "copy":
            output.detach().cpu()
        output.float().square().mean().backward()
        block = 32 if mistake == "block" else BLOCK
        scale_kernel[(triton.cdiv(x.numel(), block),)](x, y, x.numel(), block=block)

    step()
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(steps):
        step()
    torch.cuda.synchronize()
    step_ms = (time.perf_counter() - started) / steps * 1e3

    print(f"{step_ms:.3f} ms a step")


if __name__ == "__main__":
    main()
