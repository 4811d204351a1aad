//! Links each WIT interface to its host side, and lends that side just what it uses.

use super::Guest;
use crate::bindings;
use crate::interfaces::clocks::ClocksHost;
use crate::interfaces::commands::{CommandsHost, OwnProgram};
use crate::interfaces::config::ConfigHost;
use crate::interfaces::daemon::DaemonHost;
use crate::interfaces::delivery::DeliveryHost;
use crate::interfaces::device_work::DeviceWorkHost;
use crate::interfaces::endpoints::EndpointsHost;
use crate::interfaces::events::EventsHost;
use crate::interfaces::files::FilesHost;
use crate::interfaces::health::HealthHost;
use crate::interfaces::incidents::IncidentsHost;
use crate::interfaces::kernel_log::KernelLogHost;
use crate::interfaces::log::LogHost;
use crate::interfaces::node_fields::NodeFieldsHost;
use crate::interfaces::owners::OwnersHost;
use crate::interfaces::progress::ProgressHost;
use crate::interfaces::smi::SmiHost;
use crate::interfaces::state::StateHost;
use crate::interfaces::types::TypesHost;
use accelmon_core::health::Reader;
use wasmtime::Engine;
use wasmtime::component::{HasData, Linker};

/// All of WASI is linked, since languages import it wholesale; each store's context is what denies it.
pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;

    // Wasmtime needs a marker type for each host side, since that has a lifetime.
    macro_rules! link {
        ($interface:ident, $host:ty, $lend:expr) => {{
            struct Marker;
            impl HasData for Marker {
                type Data<'a> = $host;
            }
            bindings::$interface::add_to_linker::<_, Marker>(&mut linker, $lend)?;
        }};
    }
    link!(types, TypesHost, |_| TypesHost);
    link!(smi, SmiHost<'a>, Guest::smi);
    link!(events, EventsHost<'a>, Guest::events);
    link!(incidents, IncidentsHost<'a>, Guest::incidents);
    link!(owners, OwnersHost<'a>, |guest| OwnersHost { node: &guest.sandbox.services().node });
    link!(log, LogHost<'a>, |guest| LogHost { log: &guest.sandbox.activity.log });
    link!(config, ConfigHost<'a>, Guest::config);
    link!(state, StateHost<'a>, Guest::state);
    link!(daemon, DaemonHost<'a>, Guest::daemon);
    link!(files, FilesHost<'a>, |guest| FilesHost { mounts: &guest.mounts });
    link!(commands, CommandsHost<'a>, Guest::commands);
    link!(endpoints, EndpointsHost<'a>, Guest::endpoints);
    link!(node_fields, &'a mut NodeFieldsHost, |guest| &mut guest.node_fields);
    link!(progress, ProgressHost<'a>, |guest| ProgressHost { listener: &mut guest.run.progress });
    link!(health, HealthHost<'a>, Guest::health);
    link!(kernel_log, KernelLogHost<'a>, Guest::kernel_log);
    link!(delivery, &'a mut DeliveryHost, |guest| &mut guest.delivery);
    link!(clocks, ClocksHost<'a>, Guest::clocks);
    link!(compute, DeviceWorkHost<'a>, Guest::device_work);
    link!(counters, DeviceWorkHost<'a>, Guest::device_work);
    link!(ascend, DeviceWorkHost<'a>, Guest::device_work);
    Ok(linker)
}

impl Guest {
    fn smi(&mut self) -> SmiHost<'_> {
        let services = self.sandbox.services();
        SmiHost { node: &services.node, gate: &services.access.gate, log: &self.sandbox.activity.log }
    }

    fn events(&mut self) -> EventsHost<'_> {
        let services = self.sandbox.services();
        EventsHost { node: &services.node, journal: &services.health.events }
    }

    fn incidents(&mut self) -> IncidentsHost<'_> {
        let services = self.sandbox.services();
        IncidentsHost { node: &services.node, health: &services.health, listing: &self.sandbox.environment.listing }
    }

    fn config(&mut self) -> ConfigHost<'_> {
        ConfigHost { config: self.sandbox.sidecar.config(), run_config: self.run.config.as_deref() }
    }

    fn state(&mut self) -> StateHost<'_> {
        StateHost { saved: &self.sandbox.services().saved, plugin: &self.sandbox.name }
    }

    fn daemon(&mut self) -> DaemonHost<'_> {
        let environment = &self.sandbox.environment;
        DaemonHost {
            node: &environment.services.node,
            health: &environment.services.health,
            listing: &environment.listing,
            boot_id: &environment.settings.boot_id,
        }
    }

    fn commands(&mut self) -> CommandsHost<'_> {
        let own_program = self.sandbox.wasi_program.is_some().then_some(&*self.sandbox as &dyn OwnProgram);
        CommandsHost { reach: &self.sandbox.reach, own_program, timeout: self.sandbox.reach_timeout() }
    }

    fn endpoints(&mut self) -> EndpointsHost<'_> {
        EndpointsHost { reach: &self.sandbox.reach, timeout: self.sandbox.reach_timeout() }
    }

    fn health(&mut self) -> HealthHost<'_> {
        let services = self.sandbox.services();
        HealthHost {
            node: &services.node,
            health: &services.health,
            bus: services.bus.as_ref(),
            fresh_readings: &self.sandbox.environment.fresh_readings,
            check: &self.sandbox.name,
            run: &self.run.permissions,
            declared: &mut self.declared,
            notes: &mut self.run.notes,
        }
    }

    pub fn kernel_log(&mut self) -> KernelLogHost<'_> {
        let services = self.sandbox.services();
        KernelLogHost {
            node: &services.node,
            journal: &services.health.events,
            grants: &self.sandbox.grants,
            reader: Reader { name: &self.sandbox.name, is_fallback: self.sandbox.is_fallback },
            batch: &mut self.run.lines,
        }
    }

    fn clocks(&mut self) -> ClocksHost<'_> {
        ClocksHost {
            access: &self.sandbox.services().access,
            plugin: &self.sandbox.name,
            grants: &self.sandbox.grants,
            run: &self.run.permissions,
            leases: &mut self.clock_leases,
        }
    }

    fn device_work(&mut self) -> DeviceWorkHost<'_> {
        DeviceWorkHost {
            access: &self.sandbox.services().access,
            grants: &self.sandbox.grants,
            run: &self.run.permissions,
            table: &mut self.table,
        }
    }
}
