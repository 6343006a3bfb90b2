"""From a laboratory's files to an Arrow cohort."""
