module plugins/{{name}}

go 1.25

require accelmon v0.0.0

replace accelmon => ./sdk
