from pyinfer.tuning.plain import warm_up_nuts as warm_up_auto
