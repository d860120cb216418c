"""What the GPU back ends share: the device contract, the kernel prelude and event timing."""
