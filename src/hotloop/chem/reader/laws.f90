! The rate laws that KPP and WRF-Chem build in. WRF-Chem's take the temperature and the density of air as arguments.
MODULE hotloop_laws
  USE hotloop_Global, ONLY: TEMP, CFACTOR
  IMPLICIT NONE

  INTEGER, PARAMETER :: sp = 4, dp = 8, ASSOC = 1, DISSOC = 2

  INTERFACE ARR
    MODULE PROCEDURE ARR_abc, wrf_arr
  END INTERFACE
  INTERFACE ARR2
    MODULE PROCEDURE kpp_arr2, wrf_arr2
  END INTERFACE
  INTERFACE EP2
    MODULE PROCEDURE kpp_ep2, wrf_ep2
  END INTERFACE
  INTERFACE EP3
    MODULE PROCEDURE kpp_ep3, wrf_ep3
  END INTERFACE
  INTERFACE FALL
    MODULE PROCEDURE kpp_fall, wrf_fall
  END INTERFACE

CONTAINS

  REAL(dp) FUNCTION kpp_sun(seconds) RESULT(light)
    REAL(dp) :: seconds, hour
    hour = MODULO(seconds / 3600, 24.0)
    light = 0
    IF (hour >= 4.5 .AND. hour <= 19.5) light = (1 + COS(ACOS(-1.0) * ((2 * hour - 24) / 15)**2)) / 2
  END FUNCTION

  ! SUN always follows the clock.
  SUBROUTINE Update_SUN()
  END SUBROUTINE

  REAL(dp) FUNCTION wrf_arr(a, b, c, t) RESULT(k)
    REAL(dp) :: a, b, c, t
    k = a * EXP(-b / t) * (t / 300)**c
  END FUNCTION

  REAL(dp) FUNCTION ARR_abc(a, b, c) RESULT(k)
    REAL(dp) :: a, b, c
    k = wrf_arr(a, b, c, TEMP)
  END FUNCTION

  REAL(dp) FUNCTION ARR_ab(a, b) RESULT(k)
    REAL(dp) :: a, b
    k = wrf_arr2(a, b, TEMP)
  END FUNCTION

  REAL(dp) FUNCTION ARR_ac(a, c) RESULT(k)
    REAL(dp) :: a, c
    k = a * (TEMP / 300)**c
  END FUNCTION

  REAL(dp) FUNCTION wrf_arr2(a, b, t) RESULT(k)
    REAL(dp) :: a, b, t
    k = a * EXP(-b / t)
  END FUNCTION

  ! The sign of b is the opposite of WRF-Chem's.
  REAL(dp) FUNCTION kpp_arr2(a, b) RESULT(k)
    REAL(dp) :: a, b
    k = a * EXP(b / TEMP)
  END FUNCTION

  REAL(dp) FUNCTION k_arr(k298, b, t) RESULT(k)
    REAL(dp) :: k298, b, t
    k = k298 * EXP(b * (1 / t - 3.3540e-3))  ! 1 / 298.15, as KPP rounds it
  END FUNCTION

  REAL(dp) FUNCTION THERMAL_T2(c, d, t) RESULT(k)
    REAL(dp) :: c, d, t
    k = t**2 * wrf_arr2(c, d, t)
  END FUNCTION

  REAL(dp) FUNCTION wrf_ep2(a0, c0, a2, c2, a3, c3, t, air) RESULT(k)
    REAL(dp) :: a0, c0, a2, c2, a3, c3, t, air, k3
    k3 = wrf_arr2(a3, c3, t) * air
    k = wrf_arr2(a0, c0, t) + k3 / (1 + k3 / wrf_arr2(a2, c2, t))
  END FUNCTION

  REAL(dp) FUNCTION kpp_ep2(a0, c0, a2, c2, a3, c3) RESULT(k)
    REAL(dp) :: a0, c0, a2, c2, a3, c3
    k = wrf_ep2(a0, c0, a2, c2, a3, c3, TEMP, 1e6 * CFACTOR)
  END FUNCTION

  REAL(dp) FUNCTION wrf_ep3(a1, c1, a2, c2, t, air) RESULT(k)
    REAL(dp) :: a1, c1, a2, c2, t, air
    k = wrf_arr2(a1, c1, t) + wrf_arr2(a2, c2, t) * air
  END FUNCTION

  REAL(dp) FUNCTION kpp_ep3(a1, c1, a2, c2) RESULT(k)
    REAL(dp) :: a1, c1, a2, c2
    k = wrf_ep3(a1, c1, a2, c2, TEMP, 1e6 * CFACTOR)
  END FUNCTION

  REAL(dp) FUNCTION troe_falloff(low, high, fc, width) RESULT(k)
    REAL(dp) :: low, high, fc, width
    k = low / (1 + low / high) * fc**(1 / (1 + (LOG10(low / high) / width)**2))
  END FUNCTION

  REAL(dp) FUNCTION F2(a0, b0, c0, a1, b1, c1, fc, width, t, air) RESULT(k)
    REAL(dp) :: a0, b0, c0, a1, b1, c1, fc, width, t, air
    k = troe_falloff(wrf_arr(a0, b0, c0, t) * air, wrf_arr(a1, b1, c1, t), fc, width)
  END FUNCTION

  REAL(dp) FUNCTION wrf_fall(a0, b0, c0, a1, b1, c1, fc, t, air) RESULT(k)
    REAL(dp) :: a0, b0, c0, a1, b1, c1, fc, t, air
    k = F2(a0, b0, c0, a1, b1, c1, fc, 1.0, t, air)
  END FUNCTION

  REAL(dp) FUNCTION kpp_fall(a0, b0, c0, a1, b1, c1, fc) RESULT(k)
    REAL(dp) :: a0, b0, c0, a1, b1, c1, fc
    k = wrf_fall(a0, b0, c0, a1, b1, c1, fc, TEMP, 1e6 * CFACTOR)
  END FUNCTION

  REAL(dp) FUNCTION k_3rd(t, air, k0, n, kinf, m, fc) RESULT(k)
    REAL(dp) :: t, air, k0, n, kinf, m, fc
    k = troe_falloff(k0 * (300 / t)**n * air, kinf * (300 / t)**m, fc, 1.0)
  END FUNCTION

  REAL(dp) FUNCTION k_3rd_iupac(t, air, k0, n, kinf, m, fc) RESULT(k)
    REAL(dp) :: t, air, k0, n, kinf, m, fc
    k = troe_falloff(k0 * (300 / t)**n * air, kinf * (300 / t)**m, fc, 0.75 - 1.27 * LOG10(fc))
  END FUNCTION

  REAL(dp) FUNCTION k3rd_jpl(air, k0, n, kinf, m, fc) RESULT(k)
    REAL(dp) :: air, k0, n, kinf, m, fc
    k = k_3rd(TEMP, air, k0, n, kinf, m, fc)
  END FUNCTION

  REAL(dp) FUNCTION k3rd_iupac(air, k0, n, kinf, m, fc) RESULT(k)
    REAL(dp) :: air, k0, n, kinf, m, fc
    k = k_3rd_iupac(TEMP, air, k0, n, kinf, m, fc)
  END FUNCTION

  FUNCTION k3rd_jpl_activation(air, k0, n, kinf, m, a, b) RESULT(k)
    REAL(dp) :: air, k0, n, kinf, m, a, b, high, k(2)
    high = kinf * (298 / TEMP)**m
    k(ASSOC) = troe_falloff(k0 * (298 / TEMP)**n * air, high, 0.6, 1.0)
    k(DISSOC) = ARR_ab(a, b) * (1 - k(ASSOC) / high)
  END FUNCTION

  REAL(dp) FUNCTION TROE(k0, n, kinf, m, t, air) RESULT(k)
    REAL(dp) :: k0, n, kinf, m, t, air
    k = k_3rd(t, air, k0, n, kinf, m, 0.6)
  END FUNCTION

  REAL(dp) FUNCTION TROEE(a, b, k0, n, kinf, m, t, air) RESULT(k)
    REAL(dp) :: a, b, k0, n, kinf, m, t, air
    k = wrf_arr2(a, b, t) * TROE(k0, n, kinf, m, t, air)
  END FUNCTION

END MODULE
