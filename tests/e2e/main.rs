//! The real binary, driven as its users drive it.

mod commands;
mod hardware;
mod health;
mod hostile;
mod http;
mod interfaces;
mod jobs;
mod reload;
mod startup;
