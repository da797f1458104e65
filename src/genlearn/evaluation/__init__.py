"""Judging models and tables: cross-validation, audits, studies, and the reports on them."""
