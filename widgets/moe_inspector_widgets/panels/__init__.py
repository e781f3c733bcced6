"""The inspector's tabs. Each holds a selection and draws; plain functions decide what it shows."""
