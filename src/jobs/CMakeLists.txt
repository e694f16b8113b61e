brume_layer(jobs COLD USES families data cluster monitor)
