// rustc --target wasm32-wasip1 -O port-state.rs
// Its sidecar has: read = ["/sys/class/infiniband"]
use std::process::ExitCode;

fn main() -> ExitCode {
    let (code, reason) = match std::fs::read_to_string("/sys/class/infiniband/mlx5_0/ports/1/state") {
        Ok(state) if state.contains("ACTIVE") => (0, "the port is active".into()),
        Ok(state) => (2, format!("the port is in state {state}")),
        Err(error) => (3, format!("cannot read the port's state: {error}")),
    };
    println!("{reason}");
    ExitCode::from(code)
}
