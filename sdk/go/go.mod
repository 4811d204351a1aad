module accelmon

go 1.25
