from rimscreen.reports.exports import sweep

__all__ = ["sweep"]
