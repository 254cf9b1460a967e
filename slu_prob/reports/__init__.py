"""Self-contained HTML reports, with no scripts or external resources, and user text escaped."""

from slu_prob.reports.page import check_replaceable, write_page

__all__ = ["check_replaceable", "write_page"]
