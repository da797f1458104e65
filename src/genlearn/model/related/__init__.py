"""Synthesis of related tables: parents first, then children given their ancestors."""
