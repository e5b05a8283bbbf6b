"""`explain`, the summed metrics and the direct repair, on the partitions of a Dask DataFrame.

Nothing here is public. The entry points come here through `inputs.dask_collections.on_dask`.
"""
