"""The report of a fit. Its modules are imported only when a report is written."""

REPORT_SUFFIXES = (".html", ".xlsx")
