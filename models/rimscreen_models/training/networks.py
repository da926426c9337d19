"""The networks. Each takes RGB views (N, H, W, 3), 0 to 255, and gives maps or features, and three logits."""

import segmentation_models_pytorch as smp
import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from rimscreen_models.views import WIDE_SIZE

EFFUNET_ENCODER = "tu-tf_efficientnet_b1.ns_jft_in1k"
LOCATOR_ENCODER = "mobilenetv3_large_100.ra_in1k"
WIDE_ENCODER = "vit_small_patch14_reg4_dinov2.lvd142m"


def _head(channels: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, 192, 1, bias=False),
        nn.BatchNorm2d(192),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(192, 3),
    )


class Locator(nn.Module):
    """The whole field in; the disc at a quarter of the size, and right eye, quality and fundus out."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            LOCATOR_ENCODER, pretrained=pretrained, features_only=True, out_indices=(1, 2, 3, 4)
        )
        self.sides = nn.ModuleList(nn.Conv2d(channels, 32, 1) for channels in (24, 40, 112, 960))
        self.mixers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(32, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32), nn.ReLU())
            for _ in range(3)
        )
        self.disc = nn.Conv2d(32, 1, 1)
        self.head = _head(960)

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        # The root lifts dark pictures, and still lets the network see that they are dark.
        features = self.encoder(((views / 255).sqrt() * 4 - 2).permute(0, 3, 1, 2))
        mixed = self.sides[3](features[3])
        for level in (2, 1, 0):
            doubled = functional.interpolate(mixed, scale_factor=2.0)
            mixed = self.mixers[level](doubled + self.sides[level](features[level]))
        return self.disc(mixed), self.head(features[3])


class EffUnet(nn.Module):
    """A crop round the disc in; the disc and the cup, and right eye, glaucoma and readable out."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        unet = smp.Unet(
            EFFUNET_ENCODER,
            encoder_weights=pretrained or None,
            decoder_channels=(96, 64, 32, 16, 8),
            pad_type="",
            drop_path_rate=0.1,
        )
        self.encoder = unet.encoder
        # The outlines are smooth, so the last, full-size block would cost a fifth of the time for nothing.
        self.blocks = unet.decoder.blocks[:4]
        self.maps = nn.Conv2d(16, 2, 3, padding=1)
        self.head = _head(320)

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        views = views.permute(0, 3, 1, 2)
        # Standardise by the middle, where the disc is: the margin may be padding.
        middle = views[:, :, 40:-40, 40:-40]
        mean = middle.mean((2, 3), keepdim=True)
        spread = (middle - mean).square().mean((1, 2, 3), keepdim=True).sqrt()
        *skips, deepest = self.encoder(((views - mean) / (spread + 3)).clamp(-5, 5))[1:]
        mixed = deepest
        for block, skip in zip(self.blocks, reversed(skips), strict=True):
            doubled = functional.interpolate(mixed, scale_factor=2.0)
            mixed = block.conv2(block.conv1(torch.cat([doubled, skip], dim=1)))
        return self.maps(mixed), self.head(deepest)


class Wide(nn.Module):
    """The disc and the nerve fibre layer round it in; features, and glaucoma, vCDR and thickness out."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.encoder: VisionTransformer = timm.create_model(  # type: ignore[assignment]
            WIDE_ENCODER, pretrained=pretrained, img_size=WIDE_SIZE, num_classes=0, drop_path_rate=0.1
        )
        # The first blocks see edges and textures, which need no teaching. Sparing them saves a sixth.
        self.encoder.requires_grad_(False)
        for part in (self.encoder.blocks[3:], self.encoder.norm):
            part.requires_grad_(True)
        self.head = nn.Linear(self.encoder.embed_dim, 3)
        nn.init.zeros_(self.head.weight)

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        views = views.permute(0, 3, 1, 2)
        middle = views[:, :, 35:-35, 35:-35]
        mean = middle.mean((2, 3), keepdim=True)
        spread = (middle - mean).square().mean((1, 2, 3), keepdim=True).sqrt()
        tokens = self.encoder.forward_features(((views - mean) / (1.5 * spread + 5)).clamp(-3.5, 3.5) + 0.3)
        features = (tokens[:, 0] + tokens[:, self.encoder.num_prefix_tokens :].mean(1)) / 2
        return features, self.head(features)


NETWORKS: dict[str, type[Locator | EffUnet | Wide]] = {"locator": Locator, "effunet": EffUnet, "wide": Wide}
