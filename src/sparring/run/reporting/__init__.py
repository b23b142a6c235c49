"""From folders to what `sparring.reports` draws."""
