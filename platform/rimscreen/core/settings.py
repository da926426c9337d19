"""The `RIMSCREEN_*` environment variables."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, AnyHttpUrl, Field, RedisDsn, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from rimscreen.core.problems import Problem


def _check_database_url(url: str) -> str:
    if not url.startswith(("postgresql://", "postgresql+psycopg://", "sqlite:///")):
        raise ValueError("it should look like postgresql://USER:PASSWORD@HOST/DATABASE")
    return url


def _check_s3_url(url: AnyHttpUrl) -> AnyHttpUrl:
    if bool(url.username) != bool(url.password) or not (url.path or "").strip("/"):
        raise ValueError(
            "it should look like https://ACCESS_KEY:SECRET_KEY@HOST/BUCKET, with or without the keys"
        )
    return url


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RIMSCREEN_", env_ignore_empty=True)

    data: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())] = Path(
        "~/.local/share/rimscreen"
    )
    database_url: Annotated[str, AfterValidator(_check_database_url)] | None = None
    broker_url: RedisDsn | None = None
    s3_url: Annotated[AnyHttpUrl, AfterValidator(_check_s3_url)] | None = None
    model: Path | None = None
    device: Literal["cpu", "cuda"] = "cpu"
    prevalence: float | None = Field(None, gt=0, lt=1)
    proxies: int = Field(0, ge=0)
    url: AnyHttpUrl = AnyHttpUrl("http://127.0.0.1:8000")
    token: SecretStr | None = None
    metrics_token: SecretStr | None = Field(None, min_length=16)
    dicom_certificate: Path | None = None
    dicom_key: Path | None = None
    dicom_client_ca: Path | None = None

    @property
    def base_url(self) -> str:
        return str(self.url).rstrip("/")

    def in_data(self, name: str) -> Path:
        """A path in the embedded default's folder, which only its owner may read."""
        try:
            self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Problem(f"RIMSCREEN_DATA: cannot make the folder {self.data}: {error.strerror}.") from error
        return self.data / name


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        # The value is left out: it may hold a password.
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        raise Problem(f"RIMSCREEN_{str(fault['loc'][0]).upper()} is not valid: {message}.") from None
