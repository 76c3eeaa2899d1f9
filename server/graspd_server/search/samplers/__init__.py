"""The samplers, by the name that a study gives them. Each is imported when first used, as scipy is slow to load."""

SAMPLERS = {
    "auto": "graspd_server.search.samplers.auto:AutoSampler",
    "gp": "graspd_server.search.samplers.gp:GpSampler",
    "grasp": "graspd_server.search.samplers.grasp:GraspSampler",
    "grid": "graspd_server.search.samplers.grid:GridSampler",
    "random": "graspd_server.search.samplers.random:RandomSampler",
    "tpe": "graspd_server.search.samplers.tpe:TpeSampler",
}
