"""Normal columns: jointly normal, or independent within a component."""
