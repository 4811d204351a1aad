//! Starts instances of a plugin, of whichever kind.

use super::{Guest, Sandbox};
use crate::bindings::types::About;
use crate::call_error::CallError;
use std::sync::Arc;
use std::time::Duration;
use wasmtime::Store;
use wasmtime::component::InstancePre;

/// What every kind's generated bindings can do.
pub trait Exports: Sized + Send + Sync {
    type Description: Send;

    fn instantiate(code: &InstancePre<Guest>, store: &mut Store<Guest>) -> impl GuestCall<Self>;

    fn start(&self, store: &mut Store<Guest>, config: &str) -> impl GuestCall<Result<Self::Description, String>>;

    fn about(description: &Self::Description) -> &About;
}

pub trait GuestCall<T>: Future<Output = wasmtime::Result<T>> + Send {}

impl<T, F: Future<Output = wasmtime::Result<T>> + Send> GuestCall<T> for F {}

macro_rules! exports {
    ($world:ident::$plugin:ident, $pre:ident, $interface:ident, $accessor:ident) => {
        impl Exports for crate::bindings::$world::$plugin {
            type Description = crate::bindings::$interface::Description;

            fn instantiate(code: &InstancePre<Guest>, store: &mut Store<Guest>) -> impl GuestCall<Self> {
                async { crate::bindings::$world::$pre::new(code.clone())?.instantiate_async(store).await }
            }

            fn start(
                &self,
                store: &mut Store<Guest>,
                config: &str,
            ) -> impl GuestCall<Result<Self::Description, String>> {
                self.$accessor().call_start(store, config)
            }

            fn about(description: &Self::Description) -> &About {
                &description.about
            }
        }
    };
}

exports!(diagnostic_world::DiagnosticPlugin, DiagnosticPluginPre, diagnostic, accelmon_plugin_diagnostic);
exports!(derivation_world::DerivationPlugin, DerivationPluginPre, derivation, accelmon_plugin_derivation);
exports!(sink_world::SinkPlugin, SinkPluginPre, sink, accelmon_plugin_sink);

/// A guest that has been started.
pub struct Instance<E> {
    pub store: Store<Guest>,
    pub exports: E,
    /// Calls since `start`.
    pub calls: u64,
}

/// Compiled and linked code with the sandbox that it runs in.
#[derive(Clone)]
pub struct Program {
    pub code: InstancePre<Guest>,
    pub sandbox: Arc<Sandbox>,
}

impl Program {
    pub async fn start<E: Exports>(&self) -> Result<(Instance<E>, E::Description), CallError> {
        let mut store = Guest::new_store(&self.sandbox);
        let starting = async {
            let exports = E::instantiate(&self.code, &mut store).await?;
            let described = exports.start(&mut store, self.sandbox.sidecar.config_json()).await?;
            Ok(described.map(|description| (exports, description)))
        };
        let outcome = self.sandbox.meter(Duration::ZERO, starting).await;
        let (exports, description) = store.data_mut().finish_call(outcome)?;
        Ok((Instance { store, exports, calls: 0 }, description))
    }
}
