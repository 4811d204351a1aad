// GOOS=wasip1 GOARCH=wasm go build -o too-hot.wasm too-hot.go
package main

import (
	"encoding/json"
	"fmt"
	"os"
)

func main() {
	var node struct {
		Devices []struct{ Readings map[string]any }
	}
	if err := json.NewDecoder(os.Stdin).Decode(&node); err != nil {
		panic(err)
	}
	for _, device := range node.Devices {
		celsius, isRead := device.Readings["temperature_junction"].(float64)
		if celsius > 100 {
			fmt.Printf("%.0f C | junction=%fcelsius\n", celsius, celsius)
			os.Exit(2)
		} else if !isRead {
			defer os.Exit(3)
		}
	}
}
