//! A file for each exporter.

mod amd;
mod dcgm;
mod npu;
mod rdc;

use crate::table::Dialect;

#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Name {
    #[default]
    Dcgm,
    Rdc,
    Amd,
    Npu,
}

impl Name {
    pub fn dialect(self) -> &'static Dialect {
        match self {
            Self::Dcgm => &dcgm::DIALECT,
            Self::Rdc => &rdc::DIALECT,
            Self::Amd => &amd::DIALECT,
            Self::Npu => &npu::DIALECT,
        }
    }
}
