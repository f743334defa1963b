pub(super) mod direct;
pub(super) mod dissemination;
pub(super) mod ring;

super::listed!(direct, dissemination, ring);
