pub(super) mod direct;
pub(super) mod dissemination;

super::listed!(direct, dissemination);
