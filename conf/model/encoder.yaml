defaults: [encoder_schema, _self_]
name: encoder
