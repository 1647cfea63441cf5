import pytest
import torch
from torch.testing import assert_close

from pyg_ggae.models import LatentDynamics


def circles(count):
    angle = 7 * torch.rand(count, 1) + 0.2 * torch.randn(count, 1).sign() * torch.arange(12)
    return 1000 + 50 * torch.stack([angle.cos(), angle.sin()], dim=2)


def test_predicts_ten_frames_of_motion_in_either_direction():
    model = LatentDynamics(circles(100), hidden=48)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=500)
    for _ in range(500):
        optimizer.zero_grad()
        model.loss(circles(32)).backward()
        optimizer.step()
        schedule.step()
    unseen = circles(50)
    error = (model.predict(unseen[:, :2]) - unseen[:, 2:]).norm(dim=2).mean()
    assert error < 0.15 * (unseen[:, 1:2] - unseen[:, 2:]).norm(dim=2).mean()


def test_sees_no_future_and_trains_no_encoder():
    codes = circles(4).requires_grad_()
    model = LatentDynamics(codes)
    assert_close(model(codes)[:, :5], model(codes[:, :5]))
    model.loss(codes).backward()
    assert codes.grad is None
    with pytest.raises(ValueError, match=r"\[sequences, frames, n\]"):
        model.loss(codes[0])
